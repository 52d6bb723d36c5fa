site_name: cliqueml
site_description: Which variables matter for which rows
theme:
  font: false
  features: [content.code.copy]
nav:
  - Start: [index.md, command-line.md, migrating.md]
  - Questions:
      - What do the numbers mean?: reading.md
      - Which way, and by how much?: effects.md
      - Is it real?: significance.md
      - Where does it matter?: regions.md
      - What works together?: pairs.md
      - Where is my model wrong?: audit.md
      - Why this row?: decisions.md
      - How does it add up?: shapley.md
      - Which columns can I drop?: selection.md
      - What does this warning mean?: notes.md
  - Showing it: [report.md, gallery.md]
  - Your data: [inputs.md, rare-classes.md, counts.md, survival.md, anomalies.md, forecasts.md]
  - In production: [serving.md, scaling.md]
  - Evidence: [paper.md, evidence/error-rates.md, evidence/answers.md, evidence/speed.md, evidence/costs.md]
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
