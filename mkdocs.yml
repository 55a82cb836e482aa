site_name: pzazz
theme: readthedocs
use_directory_urls: false
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            docstring_style: numpy
            show_if_no_docstring: true
hooks: [tools/manual.py]
nav:
  - index.md
  - tutorial.md
  - Walk-throughs: [lensing.md, xray.md, deep-field.md]
  - Input: [input.md, formats.md, presets.md, filters.md, matching.md]
  - Results: [outputs.md, judging.md, nz.md, sources.md]
  - At scale: [scale.md, integrations.md]
  - Methods: [auto.md, population.md, learners.md, templates.md, shift.md]
  - Reference: [commands.md, api.md, benchmarks.md, troubleshooting.md, architecture.md]
