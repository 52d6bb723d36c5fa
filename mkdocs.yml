site_name: cliqueml
site_description: Which variables matter for which rows
theme:
  font: false
  features: [content.code.copy]
nav:
  - Start: [index.md, command-line.md, migrating.md]
  - Questions: [reading.md, significance.md, regions.md, audit.md, decisions.md, notes.md]
  - Showing it: [report.md, gallery.md]
  - Your data: [inputs.md, targets.md, forecasts.md]
  - In production: [serving.md, mlflow.md, scaling.md]
  - Evidence: [paper.md, evidence/error-rates.md, evidence/speed.md]
  - Reference: [glossary.md, method.md, algorithms.md, engines.md, api.md, file-format.md, architecture.md, changes.md]
validation:
  anchors: warn
  omitted_files: warn
markdown_extensions: [pymdownx.highlight, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warn_missing_types: false }
            docstring_section_style: list
            show_root_heading: true
            show_source: false
            separate_signature: true
