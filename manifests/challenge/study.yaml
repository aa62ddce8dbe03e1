# yaml-language-server: $schema=../../schemas/manifest.schema.json
# An entry to a challenge whose rules are: TIFFs called CATEGORY_01.tif with the best first, a table called
# submission.csv, nothing else in the zip, and at most 25 MB.
# It builds as it stands, from drawings. For your own entry, copy its `package` block.
schema: sgh-build/1
name: challenge-entry
canvas: {width: 384, height: 256, um_per_px: 1.0}

categories:
  gastritis: {count: 2, label: Gastritis}
  metaplasia: {count: 2, label: Intestinal metaplasia}

arms:
  sections:
    provenance: procedural-layout
    generator: {kind: cartoon, grid: {seed: [1, 2, 3]}}

selection:
  constraints:
    twins: {pairwise: shared_regions, max: 0, scope: package}
  rank:
    - {by: pale_fraction, order: ascending}

# With images from a trained model, list its real fields under `references` and remove this.
allow:
  unscreened-references: {reason: No real tissue went into these drawings.}

sources:
  cartoons: {licence: MIT, attribution: Drawn by the cartoon generator of sgh-build., arms: [sections]}

package:
  names: "{category}_{n:02}.tif"
  order: slot
  table: submission.csv
  columns:
    ImageID: id
    Diagnosis: label
    MPP: um_per_px
    Team: {constant: Heron}
  masks: {}  # The rules leave no room for the label maps.
  texts: beside
  max_megabytes: 25
  card:  # It goes into the folder beside the zip, with the other texts.
    title: Drawn gastric biopsies
    method: >-
      A program draws glands, stroma and nuclei from a seed, and stains them. No model was trained, and no real
      tissue was used. The densest drawings of each category were chosen.
    intended_use: An entry to a challenge on synthetic histology.
    not_for: Diagnosis, teaching, or training a model for clinical use.
    licence: CC-BY-4.0
    captions:
      sections.gastritis_s1: Drawn with many nuclei between the glands.
