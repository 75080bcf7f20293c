site_name: pyrandomforest
site_description: R's randomForest for Python
use_directory_urls: false  # So that the site also opens from a folder, with no server.

theme:
  name: material
  font: false  # The site fetches nothing from other hosts.
  icon:
    logo: material/forest
  palette:
    primary: teal
  features:
    - content.code.copy
    - navigation.footer
    - navigation.indexes
    - navigation.tabs
    - toc.follow

extra_css: [theme/style.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.snippets
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 2

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            extensions: [docs/theme/docstrings.py]
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false  # One entry can describe two arguments.
            docstring_section_style: list
            filters: ["!^_"]
            inherited_members: true
            members_order: source
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_labels: false
            show_overloads: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - index.md
      - getting-started.md
  - Migrating from R:
      - migrating/migration.md
      - migrating/differences.md
      - migrating/r-files.md
  - Guides:
      - guides/data.md
      - guides/formulas.md
      - guides/missing.md
      - guides/any-model.md
      - guides/analysis.md
      - guides/explaining.md
      - guides/conclusions.md
      - guides/gallery.md
      - guides/auto.md
      - guides/ranger.md
      - guides/survival.md
      - guides/caret.md
      - guides/tidymodels.md
      - guides/roc.md
      - guides/rpart.md
      - guides/tree.md
      - guides/gbm.md
      - guides/boot.md
      - guides/maps.md
      - guides/growing.md
      - guides/storage.md
      - guides/shipping.md
      - guides/scikit-learn.md
      - guides/dask.md
  - Lessons:
      - lessons/README.md
      - lessons/1-bootstrap-and-bagging.md
      - lessons/2-forests.md
      - lessons/3-boosting.md
      - lessons/4-tuning.md
      - lessons/5-from-tidymodels.md
      - lessons/6-a-two-class-study.md
      - lessons/7-repeated-subjects.md
  - Reference:
      - reference/index.md
      - reference/forests.md
      - reference/ranger.md
      - reference/data.md
      - reference/random.md
      - reference/analysis.md
      - reference/plots.md
      - reference/files.md
      - reference/caret.md
      - reference/tidymodels.md
      - reference/roc.md
      - reference/rpart.md
      - reference/tree.md
      - reference/gbm.md
      - reference/boot.md
      - reference/scikit-learn.md
      - reference/limits.md
      - reference/performance.md
      - reference/accuracy.md
  - For maintainers:
      - maintainers/architecture.md
      - maintainers/testing.md
      - maintainers/file-format.md
      - maintainers/changelog.md
