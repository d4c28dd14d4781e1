import asker

print("the wheel says", asker.ask())
