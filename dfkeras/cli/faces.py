from dfkeras.cli.common import new_app

app = new_app("x")
