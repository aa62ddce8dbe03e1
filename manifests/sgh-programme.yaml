# yaml-language-server: $schema=../schemas/manifest.schema.json
#
# The SGH programme at full size: nine arms that make 244 canvases, and the rule that chose ten.
# It needs the HiESD slides, the gated weights and a GPU, and has never been run with them.
# It makes new images: the programme published neither its pool nor its sampler settings, so whatever is
# marked "unconfirmed" is a reading of an arm's name. So are 20 steps, guidance 2 and the precision.
#
#   sgh-build build manifests/sgh-programme.yaml --dry-run     the work, and what is missing
#   sgh-build references extract ...                           see docs/how-to/make-images.md
#   sgh-build train-adapter manifests/sgh-programme.yaml
#   sgh-build build manifests/sgh-programme.yaml
schema: sgh-build/1
name: sgh-programme
canvas: {width: 4096, height: 2048, um_per_px: 0.25}

categories:
  gastritis: {count: 3, label: H. pylori organisms with gastritis}
  intestinal_metaplasia: {count: 2, label: Intestinal metaplasia only}
  mixed: {count: 2, label: "Mixed H. pylori, gastritis, and intestinal metaplasia"}
  normal: {count: 3, label: Normal control}

# 24 training fields a category, and 22 held out in all. HiESD has no class for H. pylori or for mixed, so
# choosing the fields of those two is up to you. `--colours hiesd` writes HiESD's own class names: copy that
# preset, rename its classes to the categories above, and extract with `-o manifests/references`.
references: references/references.csv

arms:
  v1-si3:
    provenance: single-donor
    generator:
      kind: diffusion
      parameters:
        <<: &shared
          presets: {intestinal_metaplasia: metaplasia, normal: normal_body}
          precision: bfloat16
        tokens: single-donor
        # A light pass, then a heavy one. Unconfirmed: 0.4, and "si3" as the heavy one's start at step 3 of 20
        repaints: &two-passes [0.4, 0.85]
      grid: &three-cuts {seed: &seeds [11, 12, 13, 14, 15], cut: [across, oblique, along]}
  v1-si6:
    provenance: single-donor
    generator:
      kind: diffusion
      parameters: {<<: *shared, tokens: single-donor, repaints: [0.4, 0.7]}  # unconfirmed: step 6 of 20
      grid: {seed: [13, 15], cut: [across]}
      categories: [intestinal_metaplasia, normal]
  v2-si3:
    provenance: single-donor
    generator:
      kind: diffusion
      # unconfirmed: what set it apart from v1-si3. Other noise keeps it from making the same images.
      parameters: {<<: *shared, tokens: single-donor, repaints: *two-passes, noise_seed: 1}
      grid: *three-cuts
  a4-bag-window:
    provenance: bag
    generator:
      kind: diffusion
      # unconfirmed: what set it apart from a5-bag-diverse. Other draws keep it from making the same images.
      parameters: {<<: *shared, tokens: bag, bag_per: window, repaints: *two-passes, noise_seed: 1}
      grid: &one-cut {seed: *seeds, cut: [across]}
      categories: [gastritis, intestinal_metaplasia]
  a5-bag-diverse:
    provenance: bag
    generator:
      kind: diffusion
      parameters: {<<: *shared, tokens: bag, bag_per: window, repaints: *two-passes}
      grid: *one-cut
  a5-match:
    provenance: mosaic
    generator:
      kind: diffusion
      parameters: {<<: *shared, tokens: mosaic, repaints: *two-passes}
      grid: &two-cuts {seed: *seeds, cut: [across, oblique]}
  a5-inflamed:
    provenance: mosaic
    generator:
      kind: diffusion
      parameters: {<<: *shared, tokens: mosaic, prefer_inflamed: 0.1, repaints: *two-passes}  # unconfirmed: 0.1
      grid: *two-cuts
      categories: [gastritis]
  f3-noise:
    provenance: procedural-layout
    generator:
      kind: diffusion
      parameters: {<<: *shared, tokens: procedural-layout, adapter: &adapter {model: ./layout-adapter}}
      grid: *one-cut
  f3-donor:
    provenance: procedural-layout
    generator:
      kind: diffusion
      # unconfirmed: the name may mean a start from the donor's pixels, which this generator never takes
      parameters: {<<: *shared, tokens: procedural-layout, adapter: *adapter, repaints: [0.85]}
      grid: *one-cut

overlays:
  organisms: {categories: [gastritis, mixed]}

screens:
  embedding: {preset: phikon-v2}

selection:
  filters:
    envelope: {metric: envelope_d, max: {heldout: max}}
    pale: {metric: pale_fraction, max: {heldout: median, times: 1.5}, categories: [gastritis]}
    topology: {metric: ring_fraction, min: {heldout: min}, max: {heldout: max}}
    copy-margin: {metric: copy_margin, min: 0.05}
    # The programme bounded ncc_max, which an exhaustive search would hold against innocent images.
    copy-pixels: {metric: copied_regions, max: 0}
    # Not in the programme's rule. It would have spared one of its two swaps.
    room-for-organisms: {metric: organism_capacity, min: 6, categories: [gastritis, mixed]}
  constraints:
    identical: {distinct: sha256, scope: package}
    same-drawing: {distinct: seed}
    one-bag-window: {at_most: 1, where: {arm: a4-bag-window}}
    repetition: {pairwise: ssim, below: 0.75}
  rank:
    - {by: envelope_d, order: ascending}
    - {by: provenance, order: [procedural-layout, bag, mosaic, single-donor]}
    - {by: copy_margin, order: descending}

# The programme shipped single-donor images on purpose. The package discloses this, with the reason.
allow:
  inherited-layout:
    arms: [v1-si3, v1-si6, v2-si3]
    reason: These images are repainted from single fields of a public data set, on purpose.

# Read each licence at its source before anyone signs for the rights.
sources:
  HiESD:
    licence: CC-BY-4.0
    attribution: Real fields from the HiESD data set, doi:10.6084/m9.figshare.28919840.
    references: true
  PixCell-1024:
    licence: unknown  # Its sibling models are CC-BY-NC-ND-4.0, as derivatives of UNI2-h.
    attribution: "Painted with PixCell (Yellapragada et al., arXiv:2506.05127)."
    arms: &all [v1-si3, v1-si6, v2-si3, a4-bag-window, a5-bag-diverse, a5-match, a5-inflamed, f3-noise, f3-donor]
  UNI2-h:
    licence: CC-BY-NC-ND-4.0  # The ban on commercial use reaches data sets made with it.
    attribution: Conditioned on UNI2-h embeddings (Mahmood Lab).
    arms: *all
  Stable Diffusion 3.5 VAE:
    licence: Stability AI Community License
    attribution: Decoded with the autoencoder of Stable Diffusion 3.5 (Stability AI).
    arms: *all
  phikon-v2:
    licence: Owkin non-commercial licence
    attribution: Screened with phikon-v2 (Owkin).
