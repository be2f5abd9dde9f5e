like: dgx-h100
