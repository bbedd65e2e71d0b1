"""From wheels to an archive: bytecode, index, manifest, layers and SBOM."""
