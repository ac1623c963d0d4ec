# A baseline after PDD-Net (Wu et al., J Nucl Med 2022), which has width 64 and longest_side 96.
extends: null
network:
  kind: resnet3d
  width: 12
  longest_side: 48
pretraining:
  loss: none
finetuning:
  compression_rate: 1.0e-3
  classification_rate: 1.0e-3
  weight_decay: 1.0e-4
  balance_classes: true
  max_epochs: 60
  patience: 20
  cosine_decay: true
