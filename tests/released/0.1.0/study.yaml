schema: sgh-build/1
name: throwaway-fixture
canvas:
  width: 160
  height: 160
  um_per_px: 0.75
categories:
  gastritis:
    count: 2
    label: Drawn gastritis
references: references.csv
arms:
  sections:
    provenance: procedural-layout
    generator:
      kind: cartoon
      parameters:
        cut: across
      grid:
        seed:
        - 1
        - 2
        - 3
overlays:
  organisms:
    categories:
    - gastritis
    parameters:
      min_lumen_um2: 100
selection:
  filters:
    room:
      metric: organism_capacity
      min: 1
  rank:
  - by: envelope_d
    order: ascending
sources:
  cartoons:
    licence: MIT
    attribution: A test fixture.
    references: true
    arms:
    - sections
