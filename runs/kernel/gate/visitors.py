"""What an anonymous visitor is told when a model cannot be called.

The real error names the server's address or a credential, and quotes whatever the server said. It is replaced where
it is raised, so no event, page or export of a visitor's run can hold it, and the operator finds it in the log.
"""

import logging

from runs.kernel.errors import Stop
from runs.kernel.gate.state import RunState
from runs.kernel.providers.base import ModelError

logger = logging.getLogger(__name__)
_MESSAGE = "The model could not be used."
_HINT = "Try again later, or choose a drill. The server's log tells its operator why."


def keep_from_visitors(run: RunState, error: ModelError | Stop) -> None:
    is_failure = isinstance(error, ModelError) or error.stopped == "error"
    if is_failure and run.terms.audience.visitor and not run.terms.is_drill:
        cause = run.terms.keyring.scrub(f"{error.message} {error.hint or ''}")
        logger.warning("The model failed in the visitor's run %s: %s", run.spec.run_id, cause)
        error.message, error.hint = _MESSAGE, _HINT
