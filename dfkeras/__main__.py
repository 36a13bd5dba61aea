from dfkeras.cli import main

main()
