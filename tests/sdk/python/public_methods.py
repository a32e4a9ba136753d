"""Notes which of a package's public functions and methods were called."""

import functools
import inspect


def _noting(function, label, uncalled):
    @functools.wraps(function)
    def noted(*args, **keywords):
        uncalled.discard(label)
        return function(*args, **keywords)

    return noted


def _members_of(module):
    """Yields the owner and the name of each, but not of those that only describe an interface."""
    package = module.__name__.partition(".")[0]
    for exported in module.__all__:
        value = getattr(module, exported)
        if inspect.isfunction(value):
            yield module, exported
        elif inspect.isclass(value) and not getattr(value, "_is_protocol", False):
            for name, member in inspect.getmembers(value, inspect.isroutine):
                is_own = (getattr(member, "__module__", None) or "").startswith(package)
                is_abstract = getattr(member, "__isabstractmethod__", False)
                if is_own and not is_abstract and not name.startswith("_"):
                    yield value, name


def watch(module):
    """Returns the names of those not yet called. The set shrinks as they are."""
    uncalled = set()
    for owner, name in list(_members_of(module)):
        label = name if owner is module else f"{owner.__name__}.{name}"
        member = inspect.getattr_static(owner, name)
        if isinstance(member, (classmethod, staticmethod)):
            setattr(owner, name, type(member)(_noting(member.__func__, label, uncalled)))
        else:
            setattr(owner, name, _noting(member, label, uncalled))
        uncalled.add(label)
    return uncalled
