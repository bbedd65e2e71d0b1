# /// script
# requires-python = ">=3.11"
# dependencies = ["idna"]
# ///
"""A breakpoint by file and line in a module that is not yet imported, then its listing."""
import io, os, pdb, sys
commands = io.StringIO("break idna/intranges.py:1\nclear 1\nnext\nbreak idna.alabel\ncontinue\nlist\nup\ncontinue\n")
output = io.StringIO()
pdb.Pdb(stdin=commands, stdout=output, readrc=False).run("import idna\nidna.encode('a')", {})
print(output.getvalue().replace(os.path.realpath(sys.prefix), "prefix"))
