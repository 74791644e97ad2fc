# python -m mkdocs build, with the docs extra, writes the site to site/.
site_name: rlnb
use_directory_urls: false
strict: true
hooks: [.ci/site_files.py]
theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from the network.
validation:
  anchors: warn
  omitted_files: warn
nav:
  - rlnb: README.md
  - Starting:
      - docs/installing.md
      - docs/instructors.md
      - docs/glossary.md
      - docs/from-sb3.md
  - Training:
      - docs/training.md
      - docs/presets.md
      - docs/algorithms.md
      - docs/replay.md
      - docs/checkpoints.md
      - docs/experiments.md
  - Your own env:
      - docs/own-project.md
      - docs/environments.md
      - docs/compiling.md
      - docs/troubleshooting.md
  - Watching and sharing:
      - docs/dashboard.md
      - docs/widgets.md
      - docs/plots.md
      - docs/export.md
      - docs/other-libraries.md
  - Reference:
      - docs/api.md
      - docs/performance.md
      - docs/architecture.md
