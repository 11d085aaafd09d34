"""The files that a new bundle starts from."""

_MANIFEST = """\
[meta]
name = "{name}"
version = "0.1.0"
description = "Answers questions about a codebase."  # The parent chooses agents by this.

[runtime]
tools = ["list_files", "read_file", "search"]
require_tool = "read_file"  # No answer is sent until this has succeeded.
max_steps = 100             # Model calls per message.

[budget]
tokens = 4000000            # Prompt and completion, per message.
wall_seconds = 1800

# Ask for any limit up to the installed ceiling. `planter validate` lists them all.
[limits]
capability_argument_bytes = 2000000  # The largest request to the model.
normal_event_count = 2048
normal_event_bytes = 16000000
"""
_PROMPT = """\
You answer questions about the code in your workspace.

Read the files that matter with read_file before you answer. Name the file and line for each claim.
"""


def new_bundle_files(name: str) -> dict[str, str]:
    return {"skill.toml": _MANIFEST.format(name=name), "prompt.md": _PROMPT}
