# /// script
# requires-python = ">=3.11"
# dependencies = ["tzdata"]
# ///
"""The C library reads a time zone from a path in TZ."""
import os, time, tzdata
os.environ["TZ"] = ":" + tzdata.__path__[0] + "/zoneinfo/Asia/Kathmandu"
time.tzset()
print(time.localtime(10**9).tm_gmtoff)
