# /// script
# requires-python = ">=3.11"
# dependencies = ["debugpy", "idna"]
# ///
"""A debugger with vendored packages and an adapter process, stopping in a wheel's function."""
import itertools, json, os, socket, subprocess, sys, time
with socket.create_server(("127.0.0.1", 0)) as reserved:
    address = reserved.getsockname()
options = ["--listen", f"{address[0]}:{address[1]}", "--wait-for-client", "-c", "import idna; idna.encode('a')"]
debugged = subprocess.Popen([sys.executable, "-Xfrozen_modules=off", "-m", "debugpy", *options])
while debugged.poll() is None:
    try:
        stream = socket.create_connection(address, timeout=120).makefile("rwb")
        break
    except ConnectionRefusedError:
        time.sleep(0.1)
numbers = itertools.count(1)
def ask(command, awaited, **arguments):
    body = json.dumps({"seq": next(numbers), "type": "request", "command": command, "arguments": arguments}).encode()
    stream.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
    stream.flush()
    while True:
        size = int(stream.readline().split()[1])
        message = json.loads(stream.read(size + 2))
        if awaited in (message.get("event"), message.get("command")):
            return message.get("body")
try:
    ask("initialize", "initialize", adapterID="probe", pathFormat="path")
    ask("attach", "initialized", justMyCode=False)
    ask("setFunctionBreakpoints", "setFunctionBreakpoints", breakpoints=[{"name": "alabel"}])
    thread = ask("configurationDone", "stopped")["threadId"]
    for frame in ask("stackTrace", "stackTrace", threadId=thread)["stackFrames"][:2]:
        print(frame["name"], frame["line"], os.path.basename(frame["source"]["path"]), frame["source"]["sourceReference"])
    ask("continue", "terminated", threadId=thread)
finally:
    debugged.kill()
