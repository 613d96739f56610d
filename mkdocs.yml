site_name: coffea-tistos
theme: readthedocs
nav:
  - index.md
  - method.md
  - measuring.md
  - fits.md
  - inputs.md
  - embedding.md
  - clusters.md
  - studies.md
  - selections.md
  - triggercalib.md
  - formats.md
  - validation.md
  - speed.md
  - api.md
  - architecture.md
