from voxwire.cli import main

raise SystemExit(main())
