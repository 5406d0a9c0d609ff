# The hook runs the `lint` session, so it uses the same tool versions as CI.
repos:
  - repo: local
    hooks:
      - id: lint
        name: ruff and import-linter
        entry: nox -s lint
        language: system
        types_or: [python, pyi, toml]
        pass_filenames: false
