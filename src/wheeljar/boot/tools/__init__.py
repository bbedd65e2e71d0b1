"""The archive tools, shared by the ``wheeljar`` command and ``WHEELJAR_MODE=tools``."""
