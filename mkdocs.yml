site_name: ksigma
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
nav:
  - index.md
  - Tutorials:
      - tutorials/threshold.md
      - tutorials/tail.md
      - tutorials/attention.md
      - tutorials/lateral.md
      - tutorials/boundaries.md
      - tutorials/study.md
      - tutorials/cluster.md
  - Methods:
      - Threshold and σ circuits: methods/threshold.md
      - Tails: methods/tail.md
      - Attention: methods/attention.md
      - LC-CNN: methods/lateral.md
      - Contours and observers: methods/boundaries.md
      - The study: methods/study.md
  - Findings:
      - Verdicts: findings/study.md
      - Threshold and σ circuits: findings/threshold.md
      - Tails: findings/tail.md
      - Attention: findings/attention.md
      - LC-CNN: findings/lateral.md
      - Contours and observers: findings/boundaries.md
      - benchmarks.md
  - Reference:
      - formats.md
      - reference/stimuli.md
      - reference/analysis.md
      - reference/circuits.md
      - reference/training.md
      - reference/studies.md
      - reference/errors.md
      - development.md
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.highlight: { noclasses: true }
hooks: [docs/public_names.py]
exclude_docs: |
  *.py
  __pycache__
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false }
            filters: ["!^_"]
            heading_level: 2
            show_root_heading: true
            show_root_full_path: false
            members_order: source
            show_if_no_docstring: true
            show_source: false
            show_signature_annotations: true
