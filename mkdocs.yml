site_name: causalseq
site_description: Learn an expert's policy from confounded logs, with a posterior over its error
use_directory_urls: false  # so that site/index.html opens from the disk

theme:
  name: readthedocs
  highlightjs: false  # it would come from the network
  navigation_depth: 3
extra_css: [manual.css]

markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            # The same members are left out of the record in tests/test_public_surface.py.
            filters: ["!^_", "^__call__$", "!^(bidirected|earlier|labels|traits)$"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            docstring_section_style: list
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

not_in_nav: /results/*.md  # results/index.md lists them, and a test holds it to that

nav:
  - Start:
      - Overview: index.md
      - Tutorial: tutorial.md
      - Theory: theory.md
      - Which method: methods.md
      - Case studies: results/case_studies.md
  - Fitting a log:
      - Data: data.md
      - Your own graph: graphs.md
      - Reading a diagnosis: diagnosis.md
      - Auditing a policy: audit.md
      - Experts with habits: habits.md
      - Your own law: laws.md
      - Fitting your own model: model-fits.md
      - The posterior: posterior.md
      - The report and the plots: report.md
      - Exporting a policy: export.md
      - Neural policies: neural.md
      - Online and interactive learning: online.md
  - Simulating:
      - Your own model: models.md
      - Comparing methods: compare.md
      - Testing identifiability: testing.md
  - Reference:
      - Python interface: reference.md
      - Command line: cli.md
      - Saved runs: saved-runs.md
      - Results: results/index.md
      - Architecture: architecture.md
