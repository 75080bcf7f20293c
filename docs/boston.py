"""The README's example: bagging on Boston, with the digits that R prints."""

from pyrandomforest import importance, load_dataset, predict, randomForest, sample, set_seed

Boston = load_dataset("Boston")
set_seed(1)
train = sample(len(Boston), len(Boston) / 2)
set_seed(6)
bag = randomForest("medv ~ .", data=Boston, subset=train, mtry=13, importance=True)
print(bag)
test = Boston.drop(Boston.index[train])
print(f"Test MSE: {((predict(bag, test) - test.medv) ** 2).mean():.7g}")
print(importance(bag))
