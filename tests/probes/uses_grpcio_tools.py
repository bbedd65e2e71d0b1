# /// script
# requires-python = ">=3.11"
# dependencies = ["grpcio-tools"]
# ///
"""A compiler in an extension module that reads its wheel's data by path."""
import os, pathlib, tempfile
from grpc_tools import protoc
included = os.path.join(os.path.dirname(protoc.__file__), "_proto")
with tempfile.TemporaryDirectory() as folder:
    pathlib.Path(folder, "a.proto").write_text('syntax = "proto3"; import "google/protobuf/any.proto"; message A { google.protobuf.Any a = 1; }')
    print(protoc.main(["protoc", f"-I{folder}", f"-I{included}", f"--python_out={folder}", "a.proto"]), sorted(os.listdir(folder)))
