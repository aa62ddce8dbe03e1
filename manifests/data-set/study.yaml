# yaml-language-server: $schema=../../schemas/manifest.schema.json
# A data set of tiles in a folder for each category, each with its label map and a measured value.
# It builds as it stands, from drawings. For your own data set, copy its `package` block.
schema: sgh-build/1
name: gastric-tiles
canvas: {width: 256, height: 256, um_per_px: 1.0}

categories:
  gastritis: {count: 3, label: Gastritis}
  metaplasia: {count: 3, label: Intestinal metaplasia}

arms:
  sections:
    provenance: procedural-layout
    generator: {kind: cartoon, grid: {seed: [1, 2], cut: [across, oblique]}}

selection:
  constraints:
    twins: {pairwise: shared_regions, max: 0, scope: package}

# With images from a trained model, list its real fields under `references` and remove this.
allow:
  unscreened-references: {reason: No real tissue went into these drawings.}

sources:
  cartoons: {licence: MIT, attribution: Drawn by the cartoon generator of sgh-build., arms: [sections]}

package:
  names: "images/{category}/{category}_{n:05}.png"
  masks:
    label_map: "masks/{category}/{category}_{n:05}.png"
  # Hugging Face's `imagefolder` looks for `file_name`, and for headers that end in `_file_name`.
  columns:
    file_name: file
    mask_file_name: {mask: label_map}
    label: label
    um_per_px: um_per_px
    stain: {constant: H&E}
    plane: {column: cut}
    pale_fraction: {metric: pale_fraction}
  card:  # Captions for many images go into a column `caption` of the candidates' table.
    title: Drawn gastric tiles with label maps
    method: >-
      A program draws each tile and its label map from a seed, cut across the glands or obliquely. No model was
      trained, and no real tissue was used.
    intended_use: Testing code that loads, segments and measures tiles.
    not_for: Diagnosis, or judging how a model would do on real slides.
    licence: CC-BY-4.0
