"""The `planter` command. Bad input ends in one line that names the cause."""

import gc
import os
import sys

lazy import django
lazy from django.core.exceptions import ImproperlyConfigured
lazy from django.core.management import execute_from_command_line
lazy from django.db import Error as DatabaseError

lazy from runs.kernel.errors import Refusal

USAGE = """\
Planter runs LLM agents under limits that it enforces, whatever the model does.

usage: planter COMMAND [--help]

  serve      Serve the console, the playground and the API
  run        Run a bundle once, with live progress
  compare    Run tasks by several prompts, versions or models
  repl       Evaluate Python in a bundle's sandbox

  init       Start a new bundle
  validate   Check a bundle, and print its effective limits
  install    Store a bundle, and install it for a tenant

  models     List, add or probe models
  host       Import or export the host document
  doctor     Check this installation
  signin     Print a one-time sign-in link

  worker     Host runs for a cluster
  prune      Remove old runs and workspace copies
  backup     Save all stored data to one file
  restore    Bring a backup back
"""


def main() -> None:
    if sys.argv[1:] in ([], ["-h"], ["--help"], ["help"]):
        print(USAGE, end="")
        return
    gc.set_threshold(50_000, 10, 10)  # Imports make no garbage, and runs free most of theirs without the collector.
    os.environ["DJANGO_SETTINGS_MODULE"] = "console.settings"
    try:
        _execute()
    except Refusal as refusal:
        _fail(f"{refusal.message} [{refusal.code}]")
    except ImproperlyConfigured as error:
        _fail(str(error))
    except DatabaseError as error:
        _fail(f"the database cannot be used: {error}")
    except BrokenPipeError:
        os._exit(141)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        sys.exit(130)


def _execute() -> None:
    django.setup()  # Here, since Django's own call would turn a bad setting into a traceback.
    execute_from_command_line(["planter", *sys.argv[1:]])


def _fail(message: str) -> None:
    sys.exit("planter: " + " ".join("".join(c if c.isprintable() else " " for c in message).split()))
