# /// script
# requires-python = ">=3.11"
# dependencies = ["beartype", "iniconfig"]
# ///
"""A path hook that makes standard finders with a loader of its own."""
from beartype.claw import beartype_package
from beartype.roar import BeartypeCallHintParamViolation
beartype_package("iniconfig")
import iniconfig
try:
    iniconfig.IniConfig("name", data=3)
except BeartypeCallHintParamViolation:
    print("checked")
