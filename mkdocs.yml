site_name: endosift
site_description: Frame triage and tissue classification for optical endomicroscopy
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions: [attr_list, mkdocs-click]
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - Guides: [tutorial.md, report.md, labels.md, cohorts.md, raw-bundles.md, live.md]
  - Methods: [frames.md, triage.md, tissue.md, papers.md, descriptors.md, evaluation.md, simulator.md]
  - Reference: [cli.md, api.md, results.md, formats.md, benchmarks.md, limits.md]
