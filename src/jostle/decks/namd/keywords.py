"""Every NAMD keyword that Jostle knows: honoured, without effect, or refused."""

from dataclasses import dataclass


def names_in(text: str) -> tuple[str, ...]:
    """Return the words of a table."""
    return tuple(text.split())


# The honoured keywords. NAMD's default, where it has one, follows the equals sign.
_HONOURED = """
    cwd structure coordinates parameters paraTypeCharmm=off paraTypeXplor=off
    amber=off parmfile ambercoor readexclusions=on scnb=2
    binCoordinates binVelocities velocities temperature COMmotion=no seed
    extendedSystem cellBasisVector1 cellBasisVector2 cellBasisVector3 cellOrigin
    exclude 1-4scaling=1 vdwGeometricSigma=off rigidBonds=none waterModel=tip3
    cutoff switching=on switchdist vdwForceSwitching=off dielectric=1 nonbondedScaling=1
    LJcorrection=off LJcorrectionAlt=off FullDirect=off
    tabulatedEnergies=off tabulatedEnergiesFile tableInterpType
    PME=off PMETolerance=1e-6 PMEInterpOrder=4 PMEGridSpacing=0
    PMEGridSizeX=0 PMEGridSizeY=0 PMEGridSizeZ=0
    GBIS=off solventDielectric=78.5 intrinsicRadiusOffset=0.09 ionConcentration=0.2 GBISDelta=1
    GBISBeta=0.8 GBISGamma=4.85 alphaCutoff=15 alphaMax=30 fsMax=1.728
    drude=off drudeTemp drudeDamping drudeNbtholeCut=5 drudeHardWall=on drudeBondLen=0.25
    drudeBondConst=40000
    SASA=off surfaceTension=0.005
    fixedAtoms=off fixedAtomsFile fixedAtomsCol=O fixedAtomsForces=off
    constraints=off consexp=2 consref conskfile conskcol constraintScaling=1
    selectConstraints=off selectConstrX=off selectConstrY=off selectConstrZ=off
    constantForce=off consForceFile consForceScaling=1
    extraBonds=off extraBondsFile extraBondsCosAngles=on
    SMD=off SMDFile SMDk SMDk2=0 SMDVel SMDDir
    eFieldOn=off eField eFieldFreq=0 eFieldPhase=0 eFieldNormalized=off
    pairInteraction=off pairInteractionFile pairInteractionCol=O pairInteractionGroup1
    pairInteractionGroup2 pairInteractionSelf=off
    alch=off alchType=TI alchFile alchCol=B alchLambda alchLambda2 alchLambdaIDWS=-1
    alchVdwShiftCoeff=5 alchElecLambdaStart=0.5 alchVdwLambdaEnd=1 alchDecouple=off
    alchEquilSteps=0 alchOutFile alchOutFreq=5 alchEnsembleAvg=on fep=off thermInt=off
    timestep=1 numsteps=0 firsttimestep=0 stepspercycle=20 zeroMomentum=off
    nonbondedFreq=1 fullElectFrequency longSplitting=c1 MTSAlgorithm=impulse
    langevin=off langevinTemp langevinDamping langevinHydrogen=on langevinFile langevinCol=O
    stochRescale=off stochRescaleTemp stochRescalePeriod stochRescaleFreq
    reassignFreq=0 reassignTemp reassignIncr=0 reassignHold=0 rescaleFreq=0 rescaleTemp
    tCouple=off tCoupleTemp tCoupleFile tCoupleCol=O minimization=off
    langevinPiston=off langevinPistonTarget langevinPistonPeriod langevinPistonDecay
    langevinPistonTemp strainRate surfaceTensionTarget=0
    useFlexibleCell=no useConstantArea=no useConstantRatio=no
    BerendsenPressure=off BerendsenPressureTarget BerendsenPressureCompressibility
    BerendsenPressureRelaxationTime BerendsenPressureFreq
    outputName outputEnergies outputPressure=0 outputTiming=0 SMDOutputFreq=1 binaryoutput=yes
    DCDfreq=0 DCDfile DCDunitcell=yes velDCDfreq=0 velDCDfile forceDCDfreq=0 forceDCDfile
    XSTfreq=0 XSTfile restartfreq=0 restartname restartsave=no binaryrestart=yes
    wrapAll=off wrapWater=off wrapNearest=off
    """
DEFAULTS = dict(word.partition("=")[::2] for word in names_in(_HONOURED))

# The units that may follow a keyword's value, in lower case, each in the keyword's own unit.
_UNIT_GROUPS = {
    "cutoff switchdist": {"a": 1.0, "nm": 10.0},
    "timestep langevinPistonPeriod langevinPistonDecay BerendsenPressureRelaxationTime": {
        "fs": 1.0,
        "ns": 1e6,
    },
    """temperature langevinTemp langevinPistonTemp drudeTemp tCoupleTemp stochRescaleTemp
    rescaleTemp reassignTemp reassignIncr reassignHold""": {"k": 1.0},
}
UNITS = {name: units for names, units in _UNIT_GROUPS.items() for name in names_in(names)}

# These tune NAMD itself, or describe output that Jostle does not write.
WITHOUT_EFFECT = names_in(
    """
    pairlistdist pairlistsPerCycle pairlistMinProcs pairlistShrink pairlistGrow pairlistTrigger
    margin splitPatch hgroupCutoff twoAwayX twoAwayY twoAwayZ maxPatches minAtomsPerPatch
    maxExclusionFlags staticAtomAssignment replicaUniformPatchGrids lonePairs obsolete
    rigidTolerance rigidIterations rigidDieOnError useSettle zeroMomentumAlt langevinBAOAB
    PMEProcessors PMEMinSlices PMEMinPoints PMEPencils PMEPencilsX PMEPencilsY PMEPencilsZ
    PMEPencilsXLayout PMEPencilsYLayout PMESendOrder PMEBarrier PMEOffload usePMECUDA usePMEGPU
    useDPME FFTWEstimate FFTWPatient FFTWUseWisdom FFTWWisdomFile
    GPUresident CUDASOAintegrate SOAintegrate GPUAtomMigration DeviceMigration GPUForceTable
    CUDAForceTable bondedCUDA bondedGPU useCUDA2 useCUDAdisable useGPUdisable useAVXTiles useCkLoop
    ldBalancer ldbStrategy ldbPeriod firstLdbStep lastLdbStep hybridGroupSize ldbBackgroundScaling
    ldbPMEBackgroundScaling ldbHomeBackgroundScaling ldbRelativeGrainsize ldbUnloadPME
    ldbUnloadZero ldbUnloadOne ldbUnloadOutputPEs noPatchesOnZero noPatchesOnOne
    noPatchesOnOutputPEs maxSelfPart maxPairPart numAtomsSelf numAtomsSelf2 numAtomsPair
    numAtomsPair2 proxySendSpanningTree proxyRecvSpanningTree proxyTreeBranchFactor
    numinputprocs numoutputprocs numoutputwriters disableTopology verboseTopology
    computeMapFile storeComputeMap loadComputeMap traceStartStep numTraceSteps benchTimestep
    benchmarkTime useGroupPressure computeEnergies langevinPistonBarrier
    minTinyStep minBabyStep minLineGoal minVerbose
    outputCudaTiming outputPerformance outputMomenta outputPairlists
    outputPatchDetails outputMaps outputEnergiesPrecision mergeCrossterms printBadContacts
    printExclusions stochRescaleHeat fixedAtomsForceOutput auxFile restartsavedcd
    mshake lincs updateAtomMap oldParmReader nsPerDay movingAverageWindowSize
    """
)

ALIASES = {"oneFourScaling": "1-4scaling", "fmaFrequency": "fullElectFrequency"}
# The names that alchemy's keywords had before NAMD 2.7.
ALIASES |= {"lambda": "alchLambda", "lambda2": "alchLambda2", "decouple": "alchDecouple"} | {
    f"{method}{ending}": f"alch{ending}"
    for method in ("fep", "ti")
    for ending in names_in(
        "File Col OutFile OutFreq EquilSteps VdwShiftCoeff ElecLambdaStart VdwLambdaEnd"
    )
}


@dataclass(frozen=True)
class Feature:
    """Something that Jostle lacks. Its `details` are accepted while its switch is off or 0."""

    description: str
    details: str = ""


# These change the energy or the forces at the first step.
PHYSICS = {
    "colvars": Feature("collective variables", "colvarsConfig colvarsInput"),
    "tclForces": Feature("forces from Tcl", "tclForcesScript"),
    "tclBC": Feature("boundary forces from Tcl", "tclBCScript tclBCArgs"),
    "miscForces": Feature("compiled-in forces", "miscForcesScript"),
    "freeEnergy": Feature("conformational free energies", "freeEnergyConfig"),
    "extForces": Feature(
        "forces from another program", "extForcesCommand extCoordFilename extForceFilename"
    ),
    "QMForces": Feature(
        "QM/MM",
        """QMSoftware QMExecPath QMChargeMode QMColumn QMBaseDir QMConfigLine QMParamPDB QMPrepProc
        QMSecProc QMCharge QMChargeFromPSF QMMult QMLinkElement QMReplaceAll QMPCStride QMNoPntChrg
        QMElecEmbed QMVdWParams QMBondColumn QMBondDist QMBondValueType QMBondScheme QMEnergyStride
        QMOutStride QMPositionOutStride QMSimsPerNode QMSwitching QMSwitchingType
        QMPointChargeScheme QMCustomPCSelection QMCustomPCFile QMLiveSolventSel QMLSSFreq
        QMLSSResname QMLSSMode QMLSSRef QMCSMD QMCSMDFile""",
    ),
    "MSM": Feature(
        "multilevel summation",
        """MSMQuality MSMApprox MSMSplit MSMLevels MSMGridSpacing MSMPadding MSMxmin MSMxmax MSMymin
        MSMymax MSMzmin MSMzmax MSMBlockSizeX MSMBlockSizeY MSMBlockSizeZ MSMSerial""",
    ),
    "FMA": Feature("multipole electrostatics", "FMALevels FMAMp FMAFFT FMAFFTBlock FMATheta"),
    "FMM": Feature("multipole electrostatics", "FMMLevels FMMPadding"),
    "LJPME": Feature("NAMD's own LJ-PME"),
    "GBISSer": Feature("the serial implicit solvent"),
    "limitDist": Feature("a cap on nonbonded forces"),
    "martiniSwitching": Feature("Martini's switching", "martiniDielAllow"),
    "cosAngles": Feature("cosine angles from parameter files"),
    "hbonds": Feature(
        "an explicit hydrogen-bond term",
        """hbAntecedents hbAAexp hbHAexp hbDistAexp hbDistRexp hbCutoffAngle hbOnAngle hbOffAngle
        hbCutoffDist hbOnDist hbOffDist""",
    ),
    "molly": Feature("mollified impulses", "mollyTolerance mollyIterations"),
    "ignoreMass": Feature("hydrogens that are not found by mass"),
    "gromacs": Feature("GROMACS files in a NAMD deck", "grotopfile grocoorfile"),
    "GromacsPair": Feature("Gō models"),
    "GoForcesOn": Feature("Gō models", "GoParameters GoCoordinates GoMethod"),
    "useCompressedPsf": Feature("a compressed psf", "binRefCoords consAtomListFile"),
    "genCompressedPsf": Feature("a compressed psf", "fixedAtomListFile"),
    "usePluginIO": Feature("VMD's file readers"),
    "les": Feature(
        "locally enhanced sampling", "lesFactor lesFile lesCol lesReduceTemp lesReduceMass"
    ),
    "soluteScaling": Feature(
        "solute tempering",
        """soluteScalingFactor soluteScalingFactorCharge soluteScalingFactorVdw soluteScalingFile
        soluteScalingCol soluteScalingAll""",
    ),
    "accelMD": Feature(
        "accelerated dynamics",
        """accelMDFirstStep accelMDLastStep accelMDOutFreq accelMDdihe accelMDDebugOn accelMDE
        accelMDalpha accelMDdual accelMDTE accelMDTalpha accelMDG accelMDGiE accelMDGcMDSteps
        accelMDGEquiSteps accelMDGcMDPrepSteps accelMDGEquiPrepSteps accelMDGStatWindow
        accelMDGSigma0P accelMDGSigma0D accelMDGRestart accelMDGRestartFile
        accelMDGresetVaftercmd""",
    ),
    "TMD": Feature(
        "targeted dynamics",
        """TMDk TMDFile TMDFile2 TMDDiffRMSD TMDOutputFreq TMDFirstStep TMDLastStep TMDInitialRMSD
        TMDFinalRMSD""",
    ),
    "symmetryRestraints": Feature(
        "symmetry restraints",
        """symmetryk symmetrykFile symmetryScaleForces symmetryFile symmetryMatrixFile
        symmetryFirstStep symmetryLastStep symmetryFirstFullStep symmetryLastFullStep""",
    ),
    "groupRestraints": Feature(
        "restraints between groups",
        """group1File group1List group1RefPos group2File group2List groupResK groupResExp
        groupResCenter groupResX groupResY groupResZ groupResUseMagnitude""",
    ),
    "movingConstraints": Feature("moving restraints", "movingConsVel"),
    "rotConstraints": Feature("rotating restraints", "rotConsAxis rotConsPivot rotConsVel"),
    "sphericalConstraints": Feature("radial restraints", "sphericalConstrCenter"),
    "sphericalBC": Feature(
        "a spherical wall",
        """sphericalBCCenter sphericalBCr1 sphericalBCk1 sphericalBCexp1 sphericalBCr2 sphericalBCk2
        sphericalBCexp2""",
    ),
    "cylindricalBC": Feature(
        "a cylindrical wall",
        """cylindricalBCCenter cylindricalBCAxis cylindricalBCr1 cylindricalBCl1 cylindricalBCk1
        cylindricalBCexp1 cylindricalBCr2 cylindricalBCl2 cylindricalBCk2 cylindricalBCexp2""",
    ),
    "gridforce": Feature(
        "forces from a grid",
        """gridforceVolts gridforceScale gridforceFile gridforceCol gridforceChargeCol
        gridforcePotFile gridforceCont1 gridforceCont2 gridforceCont3 gridforceVoff gridforceLite
        gridforceCheckSize""",
    ),
    "mgridforce": Feature(
        "forces from a grid",
        """mgridforceVolts mgridforceScale mgridforceFile mgridforceCol mgridforceChargeCol
        mgridforcePotFile mgridforceCont1 mgridforceCont2 mgridforceCont3 mgridforceVoff
        mgridforceLite mgridforceCheckSize""",
    ),
    "consTorqueOn": Feature(
        "a constant torque",
        """consTorqueFile consTorqueCol consTorqueAxisFile consTorquePivotFile consTorqueGlobVal
        consTorqueValFile consTorqueValCol""",
    ),
    "stirOn": Feature(
        "stirring",
        "stirFilename stirredAtomsCol stirStartingTheta stirK stirVel stirAxis stirPivot",
    ),
}

# These leave the first step's energy alone.
DYNAMICS = {
    "velocityQuenching": Feature("minimisation by quenching"),
    "maximumMove": Feature("a cap on each step's length"),
    "fixCellDims": Feature("a cell with fixed edges", "fixCellDimX fixCellDimY fixCellDimZ"),
    "excludeFromPressure": Feature(
        "atoms that the barostat leaves alone", "excludeFromPressureFile excludeFromPressureCol"
    ),
    "MonteCarloPressure": Feature(
        "a Monte Carlo barostat",
        """MonteCarloPressureTarget MonteCarloTemp MonteCarloPressureFreq MonteCarloAcceptanceRate
        MonteCarloAdjustmentFreq MonteCarloMaxVolume""",
    ),
    "multigrator": Feature(
        "the multigrator",
        """multigratorPressureTarget multigratorTemperatureTarget multigratorPressureFreq
        multigratorTemperatureFreq multigratorPressureRelaxationTime
        multigratorTemperatureRelaxationTime multigratorNoseHooverChainLength""",
    ),
    "loweAndersen": Feature(
        "the Lowe-Andersen thermostat", "loweAndersenTemp loweAndersenRate loweAndersenCutoff"
    ),
    "adaptTempMD": Feature(
        "adaptive tempering",
        """adaptTempFirstStep adaptTempLastStep adaptTempOutFreq adaptTempFreq adaptTempDebug
        adaptTempTmin adaptTempTmax adaptTempBins adaptTempDt adaptTempAutoDt adaptTempCgamma
        adaptTempLangevin adaptTempRescaling adaptTempInFile adaptTempRestartFile
        adaptTempRestartFreq adaptTempRandom""",
    ),
    "movDragOn": Feature("a moving drag", "movDragFile movDragCol movDragGlobVel movDragVelFile"),
    "rotDragOn": Feature(
        "a rotating drag",
        """rotDragFile rotDragCol rotDragAxisFile rotDragPivotFile rotDragGlobVel rotDragVelFile
        rotDragVelCol""",
    ),
    "pressureProfile": Feature(
        "a pressure profile",
        """pressureProfileSlabs pressureProfileFreq pressureProfileAtomTypes
        pressureProfileAtomTypesFile pressureProfileAtomTypesCol pressureProfileEwald
        pressureProfileEwaldX pressureProfileEwaldY pressureProfileEwaldZ""",
    ),
    "IMDon": Feature("interactive dynamics", "IMDport IMDfreq IMDwait IMDignore IMDignoreForces"),
}

# These are refused only while alchemy is on. Their details do nothing without them.
ALCHEMY = {
    "alchWCA": Feature("the Weeks-Chandler-Andersen decomposition", "alchRepLambdaEnd"),
    "alchLambdaFreq": Feature("a λ that moves during a run", "alchSwitchType"),
    "alchBondLambdaEnd": Feature("bonded terms that are scaled with λ", "alchBondDecouple"),
    "singleTopology": Feature("a hybrid single topology", "sdBondScaling unperturbedBondFile"),
}

FEATURES = PHYSICS | DYNAMICS
# The switch that each detail belongs to.
DETAILS = {name: switch for switch, of in FEATURES.items() for name in names_in(of.details)}

_ALCHEMY_DETAILS = names_in(" ".join(feature.details for feature in ALCHEMY.values()))
KNOWN = (*DEFAULTS, *WITHOUT_EFFECT, *FEATURES, *DETAILS, *ALCHEMY, *_ALCHEMY_DETAILS)

# A deck may give these more than once.
REPEATABLE = names_in(
    """parameters extraBondsFile tclForcesScript miscForcesScript freeEnergyConfig QMConfigLine
    QMCharge QMMult QMLinkElement QMCustomPCFile QMLSSRef symmetryFile symmetrykFile
    symmetryMatrixFile"""
) + names_in(PHYSICS["mgridforce"].details + " " + PHYSICS["groupRestraints"].details)
