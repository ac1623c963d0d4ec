# The paper's recipe with class weights, for a fair comparison by balanced accuracy.
extends: paper
finetuning:
  balance_classes: true
