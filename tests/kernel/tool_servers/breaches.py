"""A real breach of each deadline on tool servers. Each case sets its limit to 300, and returns the finished record."""

import os

from tests.kernel.tool_servers.support import drive, install, rough, stdio


async def credential_never_arrives(rig):
    os.mkfifo(pipe := rig.workspace.parent / "credential")
    transport = rough(env={"TOKEN": {"credential": "docs"}})
    install(rig, transport, limits={"local_preflight_timeout_ms": 300}, credential={"file": str(pipe)})
    writer = os.open(pipe, os.O_RDWR)  # The read waits for as long as this is open.
    try:
        return await drive(rig)
    finally:
        pipe.unlink()
        os.close(writer)


async def server_never_answers(rig):
    install(rig, stdio("sleep", "600"), limits={"selection_validation_timeout_ms": 300})
    return await drive(rig)


async def server_will_not_close(rig):
    install(rig, rough("linger", "deaf"), limits={"provider_cleanup_timeout_ms": 300})
    return await drive(rig)


CASES = {
    "local_preflight_timeout_ms": credential_never_arrives,
    "selection_validation_timeout_ms": server_never_answers,
    "provider_cleanup_timeout_ms": server_will_not_close,
}
