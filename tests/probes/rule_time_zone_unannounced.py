# /// script
# requires-python = ">=3.11"
# dependencies = ["tzdata"]
# ///
"""The same through putenv, with no tzset: mktime reads TZ by itself."""
import os, time, tzdata
os.putenv(b"TZDIR", os.fsencode(tzdata.__path__[0] + "/zoneinfo"))
os.putenv("TZ", "Etc/../America/St_Johns")
print(time.mktime((2020, 1, 1, 0, 0, 0, 0, 0, -1)))
