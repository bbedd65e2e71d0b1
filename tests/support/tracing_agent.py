"""A sitecustomize that behaves like a tracing agent, and a program that prints its effects."""

AGENT = """
import atexit, builtins, importlib.util, os, threading

if "AGENT_STARTED" not in os.environ:
    os.environ["AGENT_STARTED"] = "1"
    os.environ["AGENT_PATH"] = os.environ.pop("PYTHONPATH")
    print("agent started")
    builtins.agent_run_count = getattr(builtins, "agent_run_count", 0) + 1
    threading.Thread(target=threading.Event().wait, name="exporter", daemon=True).start()
    atexit.register(print, "agent flushed")
    if importlib.util.find_spec("kit"):
        import kit.value
        kit.value.VALUE = "instrumented"
"""
REPORT_AGENT_STATE = """
import os, sys, threading, kit.value
print(kit.value.VALUE, agent_run_count, [thread.name for thread in threading.enumerate()])
print(os.environ["AGENT_PATH"] in sys.path, [name for name in os.environ if "PYTHONPATH" in name])
"""
