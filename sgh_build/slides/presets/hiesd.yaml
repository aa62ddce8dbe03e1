# The annotation masks of HiESD (https://huggingface.co/datasets/JSGe-AI/HiESD), as its authors describe
# them. No class stands for H. pylori or for mixed findings.
downsample: 64
colours:
  138,43,226: normal-gland
  0,0,255: chronic-gastritis
  70,130,180: chronic-atrophic-gastritis
  0,128,0: complete-intestinal-metaplasia
  255,255,0: incomplete-intestinal-metaplasia
  0,255,0: lymphoid-follicle
  139,0,0: adenocarcinoma-tub1
  255,0,255: adenocarcinoma-tub2
  128,0,128: adenocarcinoma-papillary
  75,0,130: other
