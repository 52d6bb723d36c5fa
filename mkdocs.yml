site_name: cliqueml
site_description: Which variables matter for which rows
theme:
  font: false
  features: [content.code.copy]
nav:
  - index.md
  - migrating.md
  - Questions: [reading.md, effects.md, significance.md, regions.md, pairs.md, audit.md, decisions.md, selection.md]
  - Showing it: [report.md, gallery.md]
  - Your data: [inputs.md, counts.md, survival.md, anomalies.md, forecasts.md, command-line.md, scaling.md, serving.md]
  - Reference: [glossary.md, method.md, performance.md, paper.md, api.md, file-format.md, architecture.md, changes.md]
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
