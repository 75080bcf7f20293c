"""ROC curves: the one computation, and the packages pROC and ROCR on top of it."""
