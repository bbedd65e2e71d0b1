# The hooks run the tools in .venv, so they agree with `make lint` and download nothing.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, markdown]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^(src/|pyproject\.toml$)
        pass_filenames: false
      - id: mypy-target
        name: mypy, for the files that run on Python 3.10
        entry: .venv/bin/mypy --config-file .ci/mypy-target.ini
        language: system
        files: ^(src/|\.ci/mypy-target\.ini$)
        pass_filenames: false
      - id: lint-imports
        name: lint-imports
        entry: .venv/bin/lint-imports --no-cache --no-logo
        language: system
        files: ^(src/|pyproject\.toml$)
        pass_filenames: false
