from support.build_harness import harness  # noqa: F401
from support.index_server import index_server  # noqa: F401
