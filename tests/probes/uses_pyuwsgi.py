# /// script
# requires-python = ">=3.11"
# dependencies = ["pyuwsgi", "idna"]
# ///
"""A server written in C that sets up the interpreter again and forks its workers."""
import http.client, pathlib, socket, subprocess, tempfile
with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as listener:
    pathlib.Path(folder, "served.py").write_text("def application(environ, start):\n    import idna\n    start('200 OK', [])\n    return [idna.encode('\\xfc')]\n")
    options = ["--http-socket", f"fd://{listener.fileno()}", "--master", "--processes", "2", "--die-on-term", "--module", "served"]
    # Its log is full of times, ports and process ids.
    server = subprocess.Popen(["pyuwsgi", *options], pass_fds=[listener.fileno()], cwd=folder, stderr=subprocess.DEVNULL)
    try:
        connection = http.client.HTTPConnection(*listener.getsockname(), timeout=120)
        connection.request("GET", "/")
        print(connection.getresponse().read())
    finally:
        server.terminate()
        server.wait()
