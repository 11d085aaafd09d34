"""The one gate. Agents, the parent, workflows and programs reach a model or tool only through this package.

`Gate` holds the limits; `ModelCall` and `ToolUse` admit, reserve, record, call and settle.
"""
