"""Tells when an error comes of a program that is written in Python 2."""

import re

ADVICE = (
    "This looks like Python 2 source, and graphc runs only Python 3. Convert the program first: "
    "`2to3 -w FOLDER`, or from Python 3.13 on `pip install fissix` and `python -m fissix -w FOLDER`."
)

_SYNTAX_MESSAGE = re.compile(
    r"Missing parentheses in call to|exception types must be parenthesized|leading zeros in decimal"
    r"|parameters cannot be parenthesized|inconsistent use of tabs"
)
_SYNTAX_LINE = re.compile(
    r"""^\s*(print|exec)\s+[^\s(=]|^\s*raise\s+[\w.]+\s*,|^\s*except\s+.*,\s*\w+\s*:|<>|`.+`|\bur["']|\d[lL]\b"""
)
_NAMES = {
    NameError: "basestring cmp execfile file long raw_input reduce reload unichr unicode xrange",
    AttributeError: "has_key iteritems iterkeys itervalues izip imap ifilter maxint urlretrieve",
    ModuleNotFoundError: "ConfigParser Queue StringIO __builtin__ cPickle cStringIO copy_reg urllib2",
}


def is_from_python2(error: BaseException) -> bool:
    """Whether Python 2 would have had the syntax, or the name, that `error` is about."""
    if isinstance(error, SyntaxError):
        return bool(_SYNTAX_MESSAGE.search(str(error)) or _SYNTAX_LINE.search(error.text or ""))
    return getattr(error, "name", None) in _NAMES.get(type(error), "").split()
