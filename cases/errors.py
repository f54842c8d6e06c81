"""One message for the user, from any exception."""

import errno
import os
import sys
import traceback


def describe(error: BaseException) -> str:
    """With GRADFOLD_DEBUG set, the whole traceback."""
    if os.environ.get("GRADFOLD_DEBUG"):
        return "".join(traceback.format_exception(error))
    text = str(error)
    if isinstance(error, MemoryError):
        return (
            f"out of memory ({text or 'no detail'}). Use fewer samples or ranks, or a coarser mesh."
        )
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return (
            f"cannot write: {error.strerror}. Free some space and run the same command; no solve "
            "is lost."
        )
    script = getattr(sys.modules.get("gradfold_script"), "__file__", None)
    if lines := [
        f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == script
    ]:
        advice = " If it is dolfinx that is missing, run gradfold through ./in-env." * (
            "dolfinx" in text and isinstance(error, ImportError)
        )
        return f"{script}, line {lines[-1]}: {type(error).__name__}: {text}{advice}"
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}. Check the path."
    if isinstance(error, ValueError) or type(error).__name__ == "SolveError":
        return text
    return f"{type(error).__name__}: {text}\nSet GRADFOLD_DEBUG=1 to see where."
