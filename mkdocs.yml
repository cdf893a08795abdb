site_name: endosift
site_description: Frame triage and tissue classification for optical endomicroscopy
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions: [attr_list, mkdocs-click]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            heading_level: 3
            members: false
            show_root_heading: true
            show_source: false
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - Guides: [app.md, tutorial.md, sites.md, report.md, mosaics.md, labels.md, cohorts.md, raw-bundles.md, live.md, api.md]
  - Methods: [field.md, frames.md, triage.md, tissue.md, papers.md, descriptors.md, evaluation.md, simulator.md]
  - Reference: [cli.md, reference.md, results.md, formats.md, cache.md, benchmarks.md, limits.md]
