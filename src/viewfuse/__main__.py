from viewfuse.cli import main

main()
