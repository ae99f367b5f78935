from checkrein.cli import main

main()
