# /// script
# requires-python = ">=3.11"
# dependencies = ["ipykernel", "idna"]
# ///
"""A kernel that is found under the prefix's share/ and started as a child."""
from jupyter_client.manager import start_new_kernel
manager, client = start_new_kernel(kernel_name="python3")
client.execute_interactive("import idna\n%pdef idna.alabel\n!pygmentize -V", timeout=120, output_hook=lambda message: print(message["content"].get("text", ""), end=""))
client.stop_channels()
manager.shutdown_kernel(now=True)
