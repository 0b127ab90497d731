from novelcap.cli.main import main

main()
