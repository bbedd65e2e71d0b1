"""On a first start, the program runs immediately while its files are unpacked in the background.

The program must not notice. So until every file is on disk, code whose file access we cannot intercept, such as native
code or a child process, must neither run nor learn the path of one of the files.

- ``file_hooks`` wraps the functions that open, stat or list a path, so that they unpack that file first.
- ``barrier_calls`` wraps every other call that could lead to file access, so that it waits for unpacking to finish.
- ``diskless`` emulates the calls in ``file_hooks`` from the archive, if unpacking is impossible.
- ``barrier`` does the unpacking and waiting for both, and removes all the wrappers when unpacking has finished.
"""
