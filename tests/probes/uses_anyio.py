# /// script
# requires-python = ">=3.11"
# dependencies = ["anyio", "uvloop", "idna"]
# ///
"""A child that uvloop's C code starts, given a source file."""
import anyio, idna
async def main():
    print(len((await anyio.run_process(["cat", idna.__file__])).stdout))
anyio.run(main, backend_options={"use_uvloop": True})
