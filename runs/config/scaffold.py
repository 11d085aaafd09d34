"""The files that a new bundle starts from."""

_MANIFEST = """\
[meta]
name = "{name}"
version = "0.1.0"
description = "Answers questions about a codebase."  # The parent chooses agents by this.

[runtime]
tools = ["list_files", "read_file", "search"]
require_tool = "read_file"  # No answer is sent until this has succeeded.
max_steps = 25              # Model calls per message.

[budget]
tokens = 200000             # Prompt and completion, per message.
wall_seconds = 600

# Ask for any limit up to the installed ceiling. `planter validate` lists them all.
# [limits]
# llm_request_output_tokens = 2048
"""
_PROMPT = """\
You answer questions about the code in your workspace.

Read the files that matter with read_file before you answer. Name the file and line for each claim.
"""


def new_bundle_files(name: str) -> dict[str, str]:
    return {"skill.toml": _MANIFEST.format(name=name), "prompt.md": _PROMPT}
