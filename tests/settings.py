"""Settings for the tests that run inside this process. They never touch the user's own data."""

import atexit
import os
import shutil
import tempfile

for name in [name for name in os.environ if name.startswith("PLNT_") or name in ("DATABASE_URL", "REDIS_URL")]:
    if not name.startswith("PLNT_LIVE_"):  # These are settings of the live tests, and not of Planter.
        del os.environ[name]
os.environ["PLNT_HOME"] = home = tempfile.mkdtemp(prefix="planter-tests-")
atexit.register(shutil.rmtree, home, ignore_errors=True)
if url := os.environ.get("PLANTER_TEST_DATABASE_URL"):
    os.environ["DATABASE_URL"] = url

from console.settings import *  # noqa: E402, F403
from console.settings import DATABASES  # noqa: E402

os.environ.pop("DATABASE_URL", None)
DATABASES["default"]["TEST"] = {"NAME": f"planter_test_{os.getpid()}" if url else f"{home}/test.sqlite3"}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
