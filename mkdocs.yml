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
nav:
  - index.md
  - Using it: [tutorial.md, deep-field.md, nz.md, choosing.md, usage.md, outputs.md, sources.md, report.md, troubleshooting.md, moving.md]
  - At scale: [scale.md, gpu.md, integrations.md]
  - Input: [input.md, formats.md, presets.md, catalogues.md, matching.md, filters.md, limits.md]
  - Methods: [auto.md, population.md, features.md, gpz.md, tpz.md, templates.md, combine.md]
  - The papers: [shift.md, xray.md]
  - Reference: [metrics.md, benchmarks.md, simulator.md, architecture.md, api.md]
